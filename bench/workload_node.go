package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"time"
)

// nodeStreaming is streaming from one Node.js process, for a time.
type nodeStreaming struct{ duration time.Duration }

func (nodeStreaming) storedBytes() int64 { return sustainedBytes }

func (w nodeStreaming) run(ctx context.Context, t *trial) (float64, error) {
	client, err := openLogs[logClient](ctx, t, oneLog)
	if err != nil {
		return 0, err
	}
	count, rate, err := runNode(ctx, t, "stream", logName(0), w.duration)
	if err == nil {
		err = checkLengths(ctx, client, oneLog, count)
	}
	if err == nil {
		err = streaming{size: smallMessageBytes, layout: oneLog}.checkTail(ctx, client, 0, count)
	}
	return rate, err
}

// nodeLive is liveThroughput with the publisher and the subscriber in one Node.js process.
type nodeLive struct{ duration time.Duration }

func (nodeLive) storedBytes() int64 { return 0 }

func (w nodeLive) run(ctx context.Context, t *trial) (float64, error) {
	_, rate, err := runNode(ctx, t, "live", liveTopic, w.duration)
	return rate, err
}

// runNode returns how many messages node/load.js got through, and how many a second by its own clock.
func runNode(ctx context.Context, t *trial, workload, topic string, duration time.Duration) (count int64, rate float64, err error) {
	system, address, options := t.system.name(), t.site.address(), map[string]any{}
	if isSluice(system) {
		system = sluiceName
	}
	if t.site.security.users {
		options["user"], options["password"] = loadUser, password
	}
	if t.site.security.tls {
		address, options["tls"] = "tls://"+address, map[string]any{"ca": string(certificate().pem)}
	}
	job, err := json.Marshal(map[string]any{
		"system": system, "address": address, "options": options, "workload": workload, "topic": topic,
		"seconds": scaled(t, duration).Seconds(), "maxCount": t.messages(sustainedBytes, smallMessageBytes),
		"size": smallMessageBytes, "noise": noise[:noiseStarts+smallMessageBytes],
	})
	if err != nil {
		return 0, 0, err
	}
	var complaints outputTail
	command := exec.CommandContext(ctx, "node", t.nodeScript)
	command.Stdin, command.Stderr, command.SysProcAttr = bytes.NewReader(job), &complaints, endWithParent()
	output, err := command.Output()
	var result struct {
		Count   int64
		Seconds float64
	}
	if err == nil {
		err = json.Unmarshal(output, &result)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("node %s: %w\n%s", t.nodeScript, err, bytes.TrimSpace(complaints))
	}
	t.remark = fmt.Sprintf("  Node.js CPU %.1f s", (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
	return result.Count, float64(result.Count) / result.Seconds, nil
}
