from tissuedomains.cli.app import main

main()
