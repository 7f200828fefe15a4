from armor_async.cli import main

main()
