from eltkit.cli.app import main

main()
