/* SPDX-License-Identifier: Apache-2.0 */
#include "format/json.h"

#include <inttypes.h>

#include "base/parse.h"

struct json *json_get(const struct json *object, const char *key)
{
	struct json *found = NULL;

	if (!json_is(object, JSON_OBJECT))
		return NULL;
	json_foreach(member, object)
		if (streq(member->key, key))
			found = member;
	return found;
}

struct json *json_follow(const struct json *object, const char *path, const char *separator)
{
	for (char key[64]; next_word(&path, separator, key, sizeof(key));)
		object = json_get(object, key);
	return (struct json *)object;
}

const char *json_string(const struct json *value)
{
	return json_string_or(value, NULL);
}

const char *json_string_or(const struct json *value, const char *fallback)
{
	return json_is(value, JSON_STRING) ? value->text : fallback;
}

int json_integer(const struct json *value, int64_t *ret)
{
	uint64_t magnitude;
	bool negative;

	if (!json_is(value, JSON_NUMBER))
		return -EINVAL;
	negative = value->text[0] == '-';
	if (parse_u64(value->text + negative, &magnitude) < 0 || magnitude > INT64_MAX)
		return -ERANGE;
	*ret = negative ? -(int64_t)magnitude : (int64_t)magnitude;
	return 0;
}

bool json_is_true(const struct json *value)
{
	return json_is(value, JSON_BOOL) && streq(value->text, "true");
}

struct json *json_find_string(const struct json *array, const char *string)
{
	json_foreach(element, array)
		if (json_string(element) && streq(element->text, string))
			return element;
	return NULL;
}

struct json *json_find(const struct json *array, const char *key, const char *string)
{
	json_foreach(element, array)
		if (streq(json_get_string(element, key), string))
			return element;
	return NULL;
}

struct json *json_new(struct arena *arena, enum json_type type)
{
	struct json *value = arena_alloc(arena, sizeof(*value));

	if (value)
		*value = (struct json){ .type = type,
			                .arena = arena,
			                .text = type == JSON_NULL ? "null" : "" };
	return value;
}

void json_link(struct json *parent, struct json *child)
{
	*(parent->last ? &parent->last->next : &parent->first) = child;
	parent->last = child;
	child->parent = parent;
}

/* Has json_print() lay the value out afresh, and not from its source. */
static void json_touch(struct json *value)
{
	for (; value; value = value->parent)
		value->source = NULL;
}

struct json *json_add(struct json *parent, const char *key, enum json_type type)
{
	struct json *value, *old;

	if (!json_is(parent, key ? JSON_OBJECT : JSON_ARRAY))
		return NULL;
	value = json_new(parent->arena, type);
	if (!value || (key && !(value->key = arena_copy(parent->arena, key, strlen(key)))))
		return NULL;
	json_touch(parent);
	old = key ? json_get(parent, key) : NULL;
	if (!old) {
		json_link(parent, value);
		return value;
	}
	value->parent = parent;
	value->next = old->next;
	*old = *value;
	return old;
}

static struct json *add_scalar(struct json *parent, const char *key, enum json_type type, const char *text)
{
	struct json *value = text ? json_add(parent, key, type) : NULL;

	if (value)
		value->text = text;
	return value;
}

struct json *json_add_string(struct json *parent, const char *key, const char *string)
{
	if (!parent || !string)
		return json_add(parent, key, JSON_NULL);
	return add_scalar(parent, key, JSON_STRING, arena_copy(parent->arena, string, strlen(string)));
}

struct json *json_add_integer(struct json *parent, const char *key, int64_t number)
{
	return parent ? add_scalar(parent, key, JSON_NUMBER, arena_format(parent->arena, "%" PRId64, number))
	              : NULL;
}

struct json *json_add_bool(struct json *parent, const char *key, bool value)
{
	return add_scalar(parent, key, JSON_BOOL, value ? "true" : "false");
}

struct json *json_add_nonempty(struct json *parent, const char *key, const char *string)
{
	return json_add_string(parent, key, string[0] ? string : NULL);
}

struct json *json_add_integer_if(struct json *parent, const char *key, int64_t number, bool known)
{
	return known ? json_add_integer(parent, key, number) : json_add(parent, key, JSON_NULL);
}

struct json *json_ensure(struct json *object, const char *key, enum json_type type)
{
	struct json *member = json_get(object, key);

	return json_is(member, type) ? member : json_add(object, key, type);
}

void json_remove(struct json *value)
{
	struct json *parent = value ? value->parent : NULL, *previous = NULL;

	if (!parent)
		return;
	for (struct json *sibling = parent->first; sibling && sibling != value; sibling = sibling->next)
		previous = sibling;
	*(previous ? &previous->next : &parent->first) = value->next;
	if (parent->last == value)
		parent->last = previous;
	value->parent = NULL;
	json_touch(parent);
}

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
