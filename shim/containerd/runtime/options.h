/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The engine's options for the runtime, in whichever of three forms they came. */

#include "api/api.h"
#include "base/error.h"
#include "proto/options.pb-c.h"

struct options {
	Api__RuncOptions runc;
	bool decides_cgroup_driver; /* else the spec's cgroupsPath does */
};

/* NULL, or options of an unknown type, give the defaults. The strings live in the scratch memory. */
int options_decode(struct scratch *scratch, const Api__Any *any, struct options *ret, struct error *error);
