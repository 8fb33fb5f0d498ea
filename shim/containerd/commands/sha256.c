/* SPDX-License-Identifier: Apache-2.0 */
#include "commands/sha256.h"

#include "base/text.h"

/* FIPS 180-4, section 4.2.2. */
static const uint32_t round_constants[64] = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
	0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
	0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
	0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
	0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
	0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
	0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t word, unsigned bits)
{
	return word >> bits | word << (32 - bits);
}

static void compress(uint32_t state[8], uint32_t w[64])
{
	uint32_t v[8];

	for (int t = 16; t < 64; t++)
		w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) +
		       w[t - 7] + (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);
	memcpy(v, state, sizeof(v));
	for (int t = 0; t < 64; t++) {
		uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
		                 ((v[4] & v[5]) ^ (~v[4] & v[6])) + round_constants[t] + w[t];
		uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
		                  ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));

		memmove(v + 1, v, 7 * sizeof(*v));
		v[4] += first;
		v[0] = first + second;
	}
	for (int i = 0; i < 8; i++)
		state[i] += v[i];
}

/* The message, then 0x80, then zeros, and its length in bits as the last eight bytes. */
static uint8_t padded_byte(const char *string, size_t length, size_t padded_length, size_t index)
{
	size_t from_end = padded_length - 1 - index;

	if (index <= length)
		return index < length ? (uint8_t)string[index] : 0x80;
	return from_end < 8 ? (uint8_t)((uint64_t)length * 8 >> 8 * from_end) : 0;
}

void sha256_hex(const char *string, char hex[static SHA256_HEX_SIZE])
{
	uint32_t state[8] = { 0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
		              0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19 };
	size_t length = strlen(string), padded_length = roundup(length + 9, 64);
	struct text text = text_over(hex, SHA256_HEX_SIZE);

	for (size_t block = 0; block < padded_length; block += 64) {
		uint32_t w[64] = { 0 };

		for (size_t i = 0; i < 64; i++)
			w[i / 4] = w[i / 4] << 8 | padded_byte(string, length, padded_length, block + i);
		compress(state, w);
	}
	for (int i = 0; i < 8; i++)
		text_addf(&text, "%08x", state[i]);
}
