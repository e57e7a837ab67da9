from echokind.cli.app import main

main()
