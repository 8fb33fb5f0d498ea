/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* containerd's tools find a shim's socket by a SHA-256 name. Nothing else here is worth a crypto library. */

#define SHA256_HEX_SIZE 65

void sha256_hex(const char *string, char hex[static SHA256_HEX_SIZE]);
