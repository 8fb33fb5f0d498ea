/* SPDX-License-Identifier: Apache-2.0 */
#include "sys/installation.h"

#include <sys/stat.h>

#include "base/text.h"
#include "sys/file.h"

static bool replace_base_name(char path[static INSTALLED_PATH_SIZE], const char *name)
{
	size_t kept = (size_t)(base_name(path) - path);

	return string_copy(path + kept, INSTALLED_PATH_SIZE - kept, name);
}

const char *installed_path(const char *usual, char buffer[static INSTALLED_PATH_SIZE])
{
	struct stat config;

	/* Only root's file counts, or anybody could configure a program that root has copied to /tmp. */
	if (link_read(AT_FDCWD, "/proc/self/exe", buffer, INSTALLED_PATH_SIZE) < 0 ||
	    !replace_base_name(buffer, CONFIG_NAME) || lstat(buffer, &config) < 0 || config.st_uid != 0)
		return usual;
	return replace_base_name(buffer, base_name(usual)) ? buffer : usual;
}
