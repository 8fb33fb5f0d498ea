#!/bin/sh
# Generates ./configure in a git checkout. A release tarball already has it.
set -eu
exec autoreconf --install "$(dirname "$0")"
