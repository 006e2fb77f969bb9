from causalprobe.cli.app import main

main()
