from admsim.cli import main

main()
