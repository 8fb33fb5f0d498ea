/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* Finding the container that a user means, and showing it briefly. */

#include "store/record.h"

/*
 * By id, name, POD/NAME, [PROJECT/]SERVICE or a unique prefix of the id, and then optionally "@" and its
 * namespace, runtime root, bundle or pid. A live run comes before the newest finished one.
 */
int find_container(const struct store *store, const char *wanted, struct record *ret, struct error *error);

/* How well a name fits a run, from worst to best. */
enum match {
	MATCH_NONE,
	MATCH_POD,
	MATCH_PREFIX,
	MATCH_SERVICE,
	MATCH_NAME,
	MATCH_ID
};

enum match match_record(const struct record *record, const char *wanted);

/* An engine's long hexadecimal id is cut to its usual twelve digits. */
const char *short_id(const char *id, char buffer[static ID_SIZE]);
#define SHORT_ID(id) short_id(id, (char[ID_SIZE]){ 0 })
#define CONTAINER_LABEL_SIZE 1024
/* The short id, and then in brackets the name if it has one. */
const char *container_label(const struct record *record, char buffer[static CONTAINER_LABEL_SIZE]);
#define CONTAINER_LABEL(record) container_label(record, (char[CONTAINER_LABEL_SIZE]){ 0 })
/* POD/NAME, the name, or "". */
void add_container_name(struct text *text, const struct record *record);
