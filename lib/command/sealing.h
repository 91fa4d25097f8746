// Encrypts and authenticates a command's reports, so that only those who have been given the
// command can read them or write one that counts.
#pragma once

#include <string>

#include "lib/core/bytes.h"

namespace rollq {

std::string new_secret();

/// A random nonce, and then libsodium's secret box under the SHA-256 of `secret`. Without a secret
/// it is `plain` itself.
Bytes seal(Bytes plain, const std::string& secret);

/// Throws FormatError unless it was sealed with that secret.
Bytes unseal(ByteView sealed, const std::string& secret);

}  // namespace rollq
