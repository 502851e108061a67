from servo_emulator.main import main

raise SystemExit(main())
