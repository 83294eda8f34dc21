#include "service/storage/certificate.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>

#include "absl/strings/str_cat.h"
#include "proto/channel.h"

namespace muster {
namespace {

template <typename T>
using SslOwned = std::unique_ptr<T, void (*)(T*)>;

bool AddExtension(X509* certificate, int kind, const std::string& value) {
  const SslOwned<X509_EXTENSION> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()), X509_EXTENSION_free);
  return extension && X509_add_ext(certificate, extension.get(), -1);
}

bool FillAndSign(X509* certificate, EVP_PKEY* key) {
  X509_NAME* name = X509_get_subject_name(certificate);
  return X509_set_version(certificate, X509_VERSION_3) &&
         ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) &&
         ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "19700101000000Z") &&
         ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "99991231235959Z") &&
         X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
                                    reinterpret_cast<const unsigned char*>(kTlsName), -1, -1, 0) &&
         X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
         AddExtension(certificate, NID_subject_alt_name, absl::StrCat("DNS:", kTlsName)) &&
         X509_sign(certificate, key, EVP_sha256());
}

std::string TakePem(BIO* buffer) {
  std::string text(BIO_pending(buffer), '\0');
  BIO_read(buffer, text.data(), static_cast<int>(text.size()));
  return text;
}

}  // namespace

absl::StatusOr<TlsKeys> MakeTlsKeys() {
  const SslOwned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const SslOwned<X509> certificate(X509_new(), X509_free);
  const SslOwned<BIO> key_pem(BIO_new(BIO_s_mem()), BIO_vfree);
  const SslOwned<BIO> certificate_pem(BIO_new(BIO_s_mem()), BIO_vfree);
  if (key && certificate && key_pem && certificate_pem &&
      FillAndSign(certificate.get(), key.get()) &&
      PEM_write_bio_PrivateKey(key_pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) &&
      PEM_write_bio_X509(certificate_pem.get(), certificate.get())) {
    return TlsKeys{TakePem(key_pem.get()), TakePem(certificate_pem.get())};
  }
  return absl::InternalError(
      absl::StrCat("cannot make a certificate: ", ERR_error_string(ERR_get_error(), nullptr)));
}

}  // namespace muster
