package flep

func backupCommands() []command { return nil }
