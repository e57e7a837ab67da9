"""The models: a front end, members and a calibration."""
