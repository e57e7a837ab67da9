"""A radar and targets to signals: slow-time IQ of rotorcraft and birds, and range profiles of aircraft."""

from echokind.simulate.aircraft import AIRCRAFT, Aircraft, Airframe, random_aircraft
from echokind.simulate.doppler import rotorcraft_flights
from echokind.simulate.flights import Flight, gather
from echokind.simulate.profiles import aircraft_flights, outlier_profiles, range_profiles
from echokind.simulate.rotorcraft import PAPER_ROTORCRAFT, ROTORCRAFT, Bird, Rotor, Rotorcraft
from echokind.simulate.scene import Radar, Track
from echokind.simulate.writing import write_flights

__all__ = [
    "AIRCRAFT",
    "PAPER_ROTORCRAFT",
    "ROTORCRAFT",
    "Aircraft",
    "Airframe",
    "Bird",
    "Flight",
    "Radar",
    "Rotor",
    "Rotorcraft",
    "Track",
    "aircraft_flights",
    "gather",
    "outlier_profiles",
    "random_aircraft",
    "range_profiles",
    "rotorcraft_flights",
    "write_flights",
]
