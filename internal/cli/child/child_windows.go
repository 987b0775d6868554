package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

func programAttributes() *syscall.SysProcAttr { return nil }

// Detached returns the attributes of a process that is to outlive this one and its console.
func Detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

// family is the program and its descendants.
type family struct{ leader *os.Process }

func familyOf(leader *os.Process) family { return family{leader} }

// forward has nothing to do: the console tells each of its processes.
func (family) forward(os.Signal) {}

// terminate cannot ask: Windows has no such signal.
func (f family) terminate() { f.kill() }

func (f family) kill() {
	if exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(f.leader.Pid)).Run() != nil {
		_ = f.leader.Kill() // it may have ended
	}
}

func (family) alive() bool { return false }

// SignalName returns "": no signal ends a program on Windows.
func (Exit) SignalName() string { return "" }

// Repeat ends this process in the same way.
func (e Exit) Repeat() { os.Exit(e.Status) }
