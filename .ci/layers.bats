#!/usr/bin/env bats
# .ci/layers on small trees, compiled as the build would.

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	write libcommon/local.mk
	write one/local.mk
	write two/local.mk
	write libcommon/base/low.h 'int low(void);'
	write libcommon/base/low.c '#include "base/low.h"' 'int low(void) { return 0; }'
	write libcommon/sys/high.h 'int high(void);'
	write libcommon/sys/high.c '#include "sys/high.h"' '#include "base/low.h"' 'int high(void) { return low(); }'
	for program in one two; do
		write $program/part.h 'int part(void);'
		write $program/part.c '#include "part.h"' '#include "sys/high.h"' 'int part(void) { return high(); }'
		write $program/main.c '#include "part.h"' 'int main(void) { return part(); }'
	done
}

# write FILE LINE...
write() {
	mkdir -p "${1%/*}" "build/${1%/*}"
	printf '%s\n' "${@:2}" >"$1"
	[[ $1 != *.c ]] || cc -c -I. -iquote libcommon -o "build/${1%.c}.o" "$1"
}

# refuses TEXT...
refuses() {
	run "$BATS_TEST_DIRNAME/layers" .
	echo "$output"
	((status == 1))
	for text; do [[ $output == *"$text"* ]]; done
}

@test "a layered tree passes, though two programs use the same names" {
	"$BATS_TEST_DIRNAME/layers" .
}

@test "an include or a call of a higher layer is refused" {
	write libcommon/base/includer.h '#include "../sys/high.h"'
	write libcommon/base/caller.c 'int high(void);' 'int caller(void) { return high(); }'
	refuses 'base/includer.h includes libcommon/sys/high.h, which is in a layer above' \
		'base/caller.c uses high of libcommon/sys/high.c, which is in a layer above'
}

@test "another program's header or function is refused" {
	write one/thief.h '#include "two/part.h"'
	write libcommon/sys/caller.c 'int part(void);' 'int caller(void) { return part(); }'
	refuses "one/thief.h includes two/part.h, which is another program's" "uses part of one/part.c, which is another program's"
}

@test "a cycle of includes is named" {
	write one/a.h '#include "b.h"'
	write one/b.h '#include "c.h"'
	write one/c.h
	write one/c.c '#include "a.h"'
	refuses 'a cycle: one/a -> one/b -> one/c -> one/a' 'one/c.c includes one/a.h'
}

@test "a cycle of calls is named, though a shared header hides it" {
	write two/shared.h 'int ping(void), pong(void);'
	write two/ping.c '#include "shared.h"' 'int ping(void) { return pong(); }'
	write two/pong.c '#include "shared.h"' 'int pong(void) { return ping(); }'
	mv build/two/pong.o build/two/libtwo_a-pong.o
	refuses 'a cycle: two/ping -> two/pong -> two/ping' 'two/pong.c uses ping of two/ping.c'
}

@test "a folder that is no layer and a source that was not built are refused" {
	write libcommon/stray/file.h
	rm build/one/part.o
	refuses 'libcommon/stray has no place' 'one/part.c has no object'
}
