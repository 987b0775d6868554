#!/bin/sh
# Runs each fuzz target in turn, or those whose "PACKAGE TARGET" matches a pattern.
# Usage: [FUZZTIME=10m] scripts/fuzz.sh [PATTERN]
# FUZZTIME is for each target: a duration, or a number of executions such as 500x.
# An input that fails is saved in the package's testdata/fuzz, and from then on `go test` runs it.
set -eu
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

find . -name node_modules -prune -o -name '.?*' -prune -o -name '*_test.go' -exec grep -H '^func Fuzz' {} + |
	sed 's|^\(.*\)/[^/]*:func \(Fuzz[A-Za-z0-9_]*\).*|\1 \2|' | sort | grep -E -- "${1:-.}" >"$work/targets" || {
	echo "fuzz: no target matches '${1:-}'" >&2
	exit 2
}

module=$(go list -m)
corpus=$(go env GOCACHE)/fuzz/$module
built= failed=
while read -r package target; do
	if [ "$package" != "$built" ]; then
		# This is how -fuzz builds, but only for our own packages: instrumenting all takes minutes.
		go test -vet=off -c -gcflags="$module/...=-d=libfuzzer" -ldflags=-w -o "$work/test" "$package"
		built=$package
	fi
	# Shrinking each new input takes up to a minute by default, which a slow target would do all the time.
	if (cd "$package" && "$work/test" -test.run '^$' -test.fuzz "^$target\$" -test.fuzztime "${FUZZTIME:-10m}" \
		-test.fuzzminimizetime 20x -test.fuzzcachedir "$corpus/$package" </dev/null >"$work/output" 2>&1); then
		echo "ok    $package $target: $(grep '^fuzz: elapsed' "$work/output" | tail -n 1 | sed 's/^fuzz: //')"
	else
		grep -v '^fuzz: elapsed' "$work/output"
		echo "FAIL  $package $target"
		failed=1
	fi
done <"$work/targets"
[ -z "$failed" ]
