#!/bin/sh
# Runs every fuzz target, or those whose "PACKAGE TARGET" matches a pattern.
# Usage: [FUZZTIME=10m] [FUZZJOBS=1] scripts/fuzz.sh [PATTERN]
#   FUZZTIME  is for each target: a duration, or a number of executions such as 500x
#   FUZZJOBS  runs that many targets at once, with one worker each; with 1, a target uses every core
#   FUZZBLIND=1 leaves out coverage, which saves compiling and is of no use to a run of a moment
# An input that fails is saved in the package's testdata/fuzz, and from then on `go test` runs it.
set -eu
cd "$(dirname "$0")/.."

if [ "${1:-}" = --one ]; then
	package=$2 target=$3 workers=
	[ "${FUZZJOBS:-1}" = 1 ] || workers=-test.parallel=1
	cd "$package"
	# By default each new input is shrunk for up to a minute, which a slow target would do all the time.
	if "$work/${package##*/}.test" -test.run '^$' -test.fuzz "^$target\$" -test.fuzztime "${FUZZTIME:-10m}" $workers \
		-test.fuzzminimizetime 20x -test.fuzzcachedir "$corpus/$package" >"$work/$$.txt" 2>&1; then
		echo "ok    $package $target: $(sed -n 's/^fuzz: \(elapsed\)/\1/p' "$work/$$.txt" | tail -n 1)"
		exit 0
	fi
	grep -v '^fuzz: elapsed' "$work/$$.txt"
	echo "FAIL  $package $target"
	exit 1
fi

module=$(go list -m)
work=$(mktemp -d)
corpus=$(go env GOCACHE)/fuzz/$module
export work corpus
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

find . -name node_modules -prune -o -name '.?*' -prune -o -name '*_test.go' -exec grep -H '^func Fuzz' {} + |
	sed 's|^\(.*\)/[^/]*:func \(Fuzz[A-Za-z0-9_]*\).*|\1 \2|' | sort | grep -E -- "${1:-.}" >"$work/targets" || {
	echo "fuzz: no target matches '${1:-}'" >&2
	exit 2
}

# This is how -fuzz builds, but only for our own packages: instrumenting all takes minutes.
coverage="-gcflags=$module/...=-d=libfuzzer"
[ -z "${FUZZBLIND:-}" ] || coverage=
cut -d' ' -f1 "$work/targets" | uniq | xargs go test -vet=off -c $coverage -ldflags=-w -o "$work/"
xargs -n 2 -P "${FUZZJOBS:-1}" scripts/fuzz.sh --one <"$work/targets"
