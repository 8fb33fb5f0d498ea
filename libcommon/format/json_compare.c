/* SPDX-License-Identifier: Apache-2.0 */
#include "format/json_compare.h"

bool json_is_empty(const struct json *value)
{
	if (!value || value->type == JSON_NULL)
		return true;
	json_foreach(member, value)
		if (value->type == JSON_ARRAY || !json_is_empty(member))
			return false;
	return !value->text[0] ||
	       (value->type != JSON_STRING && (streq(value->text, "0") || streq(value->text, "false")));
}

const struct json *json_difference(const struct json *a, const struct json *b)
{
	const struct json *found = NULL, *other = json_first(b);

	if (json_is_empty(a) && json_is_empty(b))
		return NULL;
	if (!a || !b || a->type != b->type || !streq(a->text, b->text))
		return a ?: b;
	if (a->type == JSON_OBJECT) {
		json_foreach(member, a)
			found = found ?: json_difference(member, json_get(b, member->key));
		json_foreach(member, b)
			found = found ?: json_get(a, member->key) ? NULL : json_difference(NULL, member);
		return found;
	}
	json_foreach(element, a) {
		if (!other || json_difference(element, other))
			return a;
		other = other->next;
	}
	return other ? a : NULL;
}

void json_merge(struct json *to, const struct json *from)
{
	json_foreach(value, json_is(from, JSON_OBJECT) ? from : NULL) {
		struct json *copy = json_ensure(to, value->key, value->type);

		if (value->type == JSON_OBJECT) {
			json_merge(copy, value);
		} else if (copy) {
			copy->text = value->text;
			copy->first = value->first;
		}
	}
}
