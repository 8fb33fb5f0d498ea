/* SPDX-License-Identifier: Apache-2.0 */
#include "lifecycle/job_request.h"

#include "gpu/registry/request.h"

#define REQUEST_KIND "quietus-job"
#define REQUEST_VERSION 1

static const struct field request_fields[] = {
	FIELD("name", FIELD_STRING, struct job_request, name),
	FIELD("gpus", FIELD_STRING, struct job_request, gpus),
	FIELD("wait_ms", FIELD_U64, struct job_request, wait_ms),
	FIELD("time_ms", FIELD_U64, struct job_request, time_ms),
	{},
};

int job_request_print(const struct job_request *request, struct text *text)
{
	document_begin(text, REQUEST_KIND, REQUEST_VERSION);
	fields_print(text, "job", request_fields, request);
	return document_end(text);
}

static int parse_line(const char *tag, char *pairs, void *request)
{
	return streq(tag, "job") ? fields_parse(pairs, request_fields, request) : 0;
}

int job_request_parse(char *data, struct job_request *ret, struct error *error)
{
	*ret = (struct job_request){};
	if (document_parse(data, REQUEST_KIND, REQUEST_VERSION, parse_line, ret) < 0 || !ret->gpus[0] ||
	    gpu_request_check(ret->gpus) || ret->time_ms > TIME_LIMIT_MAX_MS ||
	    (ret->wait_ms > TIME_LIMIT_MAX_MS && ret->wait_ms != NEVER))
		return fail(error, -EINVAL, "that is not a request of `quietus run`");
	return 0;
}
