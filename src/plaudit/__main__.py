from plaudit.cli.main import main

raise SystemExit(main())
