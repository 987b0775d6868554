package server

import (
	"github.com/sluicemq/sluice/internal/clustertest/powercut"
	"github.com/sluicemq/sluice/internal/disk"
)

func storageOf(options Options) (disk.Tree, error) { return powercut.Tree(options.DataDir), nil }
