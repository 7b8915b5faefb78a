from admctl.cli import main

main()
