#include "producer/server/certificates.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <set>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/hash.h"

namespace rollq {
namespace {

template <auto Free>
struct OpenSslDeleter {
  void operator()(auto* owned) const { Free(owned); }
};
template <class T, auto Free>
using OpenSsl = std::unique_ptr<T, OpenSslDeleter<Free>>;

using Certificate = OpenSsl<X509, X509_free>;
using PrivateKey = OpenSsl<EVP_PKEY, EVP_PKEY_free>;
using Buffer = OpenSsl<BIO, BIO_free>;

constexpr std::size_t kLargestPemFile = 1 << 20;
constexpr int kAuthorityDays = 20 * 365;
constexpr int kServerDays = 10 * 365;

struct Holder {
  Certificate certificate;
  PrivateKey key;
};

void require_openssl(bool succeeded) {
  if (succeeded) return;
  throw Error(fmt::format("OpenSSL could not make a certificate: {}",
                          ERR_error_string(ERR_get_error(), nullptr)));
}

Buffer buffer_of(const std::filesystem::path& path) {
  const Bytes content = read_file(path, kLargestPemFile);
  Buffer buffer(BIO_new(BIO_s_mem()));
  BIO_write(buffer.get(), content.data(), static_cast<int>(content.size()));
  return buffer;
}

std::vector<Certificate> read_certificates(const std::filesystem::path& path) {
  const Buffer buffer = buffer_of(path);
  std::vector<Certificate> all;
  while (X509* next = PEM_read_bio_X509(buffer.get(), nullptr, nullptr, nullptr)) {
    all.emplace_back(next);
  }
  if (!all.empty()) return all;
  throw InputError(fmt::format(
      "{} holds no certificate in PEM form, which starts with -----BEGIN CERTIFICATE-----",
      path.string()));
}

PrivateKey read_key(const std::filesystem::path& path) {
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  PrivateKey key(PEM_read_bio_PrivateKey(buffer_of(path).get(), nullptr, no_passphrase, nullptr));
  if (key) return key;
  throw InputError(
      fmt::format("{} holds no private key in PEM form without a passphrase", path.string()));
}

std::string pem_of(X509* certificate, EVP_PKEY* key = nullptr) {
  const Buffer buffer(BIO_new(BIO_s_mem()));
  require_openssl(PEM_write_bio_X509(buffer.get(), certificate) == 1);
  require_openssl(key == nullptr || PEM_write_bio_PrivateKey(buffer.get(), key, nullptr, nullptr, 0,
                                                             nullptr, nullptr) == 1);
  char* data = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

/// Writes a new key and its certificate, which signs itself if there is no `issuer`.
void write_new_holder(const std::filesystem::path& path, const std::string& name, int days,
                      std::initializer_list<std::pair<int, std::string>> extensions,
                      const Holder* issuer) {
  const Holder made{Certificate(X509_new()), PrivateKey(EVP_EC_gen("P-256"))};
  require_openssl(made.certificate && made.key);
  const Holder& signer = issuer != nullptr ? *issuer : made;
  X509* certificate = made.certificate.get();
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate),
                          std::stoull("1" + random_hex(7), nullptr, 16));
  // From yesterday, for clients whose clock is behind.
  X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr);
  X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, nullptr);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             bytes_of(name).data(), static_cast<int>(name.size()), -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  X509_set_pubkey(certificate, made.key.get());
  X509V3_CTX context{};
  X509V3_set_ctx(&context, signer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [kind, value] : extensions) {
    const OpenSsl<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()));
    require_openssl(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  require_openssl(X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0);
  write_file(path, bytes_of(pem_of(certificate, made.key.get())), 0600);
}

/// X509_V_OK, or why a client that dials `address` would refuse `chain`.
int verdict_on(const std::vector<Certificate>& chain, const std::vector<Certificate>& trusted,
               const Address& address) {
  const OpenSsl<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  if (trusted.empty()) X509_STORE_set_default_paths(store.get());
  for (const Certificate& authority : trusted) X509_STORE_add_cert(store.get(), authority.get());
  const auto free_stack = [](STACK_OF(X509) * stack) { sk_X509_free(stack); };
  const std::unique_ptr<STACK_OF(X509), decltype(free_stack)> offered(sk_X509_new_null());
  for (const Certificate& link : chain) sk_X509_push(offered.get(), link.get());

  const OpenSsl<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  require_openssl(
      X509_STORE_CTX_init(check.get(), store.get(), chain.front().get(), offered.get()) == 1);
  X509_STORE_CTX_set_purpose(check.get(), X509_PURPOSE_SSL_SERVER);
  X509_VERIFY_PARAM* wanted = X509_STORE_CTX_get0_param(check.get());
  if (address.is_numeric()) {
    X509_VERIFY_PARAM_set1_ip_asc(wanted, address.host.c_str());
  } else {
    X509_VERIFY_PARAM_set1_host(wanted, address.host.c_str(), address.host.size());
  }
  X509_verify_cert(check.get());
  return X509_STORE_CTX_get_error(check.get());
}

std::string advice_for_verdict(int verdict, const Address& address) {
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return fmt::format("it does not name {}, so give --advertise a name that it has", address.host);
  }
  if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID) {
    return "renew it, or check this machine's clock";
  }
  return "give its whole chain in --cert, and a private authority in --ca";
}

}  // namespace

ServerIdentity certify(const std::filesystem::path& folder, const std::vector<Address>& addresses) {
  const std::filesystem::path authority_file = folder / "authority.pem";
  if (!std::filesystem::exists(authority_file)) {
    write_new_holder(authority_file, fmt::format("rollq authority {}", random_hex(4)),
                     kAuthorityDays,
                     {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                      {NID_key_usage, "critical,keyCertSign"},
                      {NID_subject_key_identifier, "hash"}},
                     nullptr);
  }
  const Holder authority{std::move(read_certificates(authority_file).front()),
                         read_key(authority_file)};
  std::set<std::string> names;
  for (const Address& address : addresses) {
    names.insert(fmt::format("{}:{}", address.is_numeric() ? "IP" : "DNS", address.host));
  }
  const std::filesystem::path server_file = folder / "certificate.pem";
  write_new_holder(server_file, "rollq broker", kServerDays,
                   {{NID_basic_constraints, "critical,CA:FALSE"},
                    {NID_key_usage, "critical,digitalSignature"},
                    {NID_ext_key_usage, "serverAuth"},
                    {NID_authority_key_identifier, "keyid"},
                    {NID_subject_alt_name, fmt::format("{}", fmt::join(names, ","))}},
                   &authority);
  return {server_file, server_file, pem_of(authority.certificate.get())};
}

ServerIdentity checked_identity(const std::filesystem::path& cert, const std::filesystem::path& key,
                                const std::filesystem::path& ca,
                                const std::vector<Address>& addresses) {
  const std::vector<Certificate> chain = read_certificates(cert);
  if (X509_check_private_key(chain.front().get(), read_key(key).get()) != 1) {
    throw InputError(fmt::format("{} is not the key of the first certificate in {}", key.string(),
                                 cert.string()));
  }
  std::vector<Certificate> trusted;
  if (!ca.empty()) {
    trusted = read_certificates(ca);
  } else if (X509_self_signed(chain.front().get(), 1) == 1) {
    trusted.emplace_back(X509_dup(chain.front().get()));
  }
  for (const Address& address : addresses) {
    const int verdict = verdict_on(chain, trusted, address);
    if (verdict == X509_V_OK) continue;
    throw InputError(fmt::format("clients would refuse the certificate in {} ({}); {}",
                                 cert.string(), X509_verify_cert_error_string(verdict),
                                 advice_for_verdict(verdict, address)));
  }
  ServerIdentity identity{cert, key};
  // Written anew, since the user's file may hold a key as well.
  for (const Certificate& authority : trusted) identity.ca += pem_of(authority.get());
  return identity;
}

}  // namespace rollq
