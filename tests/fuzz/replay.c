/* SPDX-License-Identifier: Apache-2.0 */
/* Runs fuzz_NAME on each file of corpus/NAME, or on the files that are named, and prints TAP. */
#include "fuzz.h"
#include "sys/file.h"

#ifndef WITH_LIBFUZZER
static unsigned replayed;

static void replay(int dir, const char *name)
{
	cleanup_arena struct arena arena = { .limit = 64 * MIB };
	cleanup_close int fd = file_open(dir, name, O_RDONLY);
	size_t length = 0;
	char *data = NULL;

	require(file_load(&arena, fd, 16 * MIB, &data, &length) == 0);
	LLVMFuzzerTestOneInput((const uint8_t *)data, length);
	printf("ok %u - %s: %s\n", ++replayed, program_invocation_short_name, name);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	cleanup_dir struct dir corpus = { .fd = -1 };
	char path[PATH_MAX];

	for (int i = 1; i < argc; i++)
		replay(AT_FDCWD, argv[i]);
	FORMAT(path, CORPORA "/%s", skip_prefix(program_invocation_short_name, "fuzz_") ?: "");
	if (argc == 1)
		dir_open(&corpus, AT_FDCWD, path);
	for (const char *name; (name = dir_next(&corpus));)
		replay(corpus.fd, name);
	require(replayed > 0);
	printf("1..%u\n", replayed);
	return 0;
}
#endif
