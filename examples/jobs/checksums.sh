#!/bin/sh
# Prints a checksum of each file, and reports its progress with `sluice job report`.
#
#     sluice job run --stdin -- sh checksums.sh *.iso
#
# `job run` puts the job's id in $SLUICE_JOB, so the script has no use for the input JSON. --stdin
# keeps that out of the arguments.
set -eu

count=0
for file in "$@"; do
	cksum -- "$file"
	count=$((count + 1))
	# A broker that is away is no reason to stop the work.
	sluice job report --progress "$count/$#" --text "read $file" || true
done
