from beamstar.cli import main

main()
