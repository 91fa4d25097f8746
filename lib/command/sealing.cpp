#include "lib/command/sealing.h"

#include <sodium.h>

#include "lib/core/error.h"
#include "lib/core/hash.h"

namespace rollq {
namespace {

constexpr std::size_t kNonceBytes = crypto_secretbox_NONCEBYTES;
constexpr std::size_t kSealBytes = kNonceBytes + crypto_secretbox_MACBYTES;

Digest key_of(const std::string& secret) {
  if (sodium_init() < 0) throw Error("libsodium cannot start, since it finds no random numbers");
  return sha256(bytes_of(secret));
}

}  // namespace

std::string new_secret() { return random_hex(sizeof(Digest)); }

Bytes seal(Bytes plain, const std::string& secret) {
  if (secret.empty()) return plain;
  const Digest key = key_of(secret);
  Bytes sealed(kSealBytes + plain.size());
  randombytes_buf(sealed.data(), kNonceBytes);
  crypto_secretbox_easy(&sealed[kNonceBytes], plain.data(), plain.size(), sealed.data(),
                        key.data());
  return sealed;
}

Bytes unseal(ByteView sealed, const std::string& secret) {
  if (secret.empty()) return {sealed.begin(), sealed.end()};
  if (sealed.size() > kSealBytes) {
    Bytes plain(sealed.size() - kSealBytes);
    const ByteView box = sealed.subspan(kNonceBytes);
    if (crypto_secretbox_open_easy(plain.data(), box.data(), box.size(), sealed.data(),
                                   key_of(secret).data()) == 0) {
      return plain;
    }
  }
  throw FormatError("a report was not written with its command's secret");
}

}  // namespace rollq
