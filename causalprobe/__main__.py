from causalprobe.cli import main

main()
