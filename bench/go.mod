module github.com/sluicemq/sluice/bench

go 1.26.0

replace github.com/sluicemq/sluice => ..
