// The certificates of `rollq broker`: its own authority's, or the user's.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "producer/server/address.h"

namespace rollq {

struct ServerIdentity {
  /// PEM files, for the server.
  std::filesystem::path cert;
  std::filesystem::path key;
  /// What its clients must trust, as PEM text; empty for the system's authorities.
  std::string ca;
};

/// A new certificate for `addresses`, from the authority in `folder`, which is made on first use.
ServerIdentity certify(const std::filesystem::path& folder, const std::vector<Address>& addresses);

/// Throws InputError unless a client that dials any of `addresses` would accept that certificate.
/// Without `ca`, it must be self-signed or come from one of the system's authorities.
ServerIdentity checked_identity(const std::filesystem::path& cert, const std::filesystem::path& key,
                                const std::filesystem::path& ca,
                                const std::vector<Address>& addresses);

}  // namespace rollq
