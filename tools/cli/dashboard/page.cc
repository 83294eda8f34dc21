#include "tools/cli/dashboard/page.h"

#include <openssl/sha.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace muster {
namespace {

std::string HashSource(absl::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash;
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data());
  const absl::string_view bytes(reinterpret_cast<const char*>(hash.data()), hash.size());
  return absl::StrCat("'sha256-", absl::Base64Escape(bytes), "'");
}

}  // namespace

std::string PagePolicy(bool may_fetch) {
  return absl::StrCat("default-src 'none'; script-src ", HashSource(kPageScript), "; style-src ",
                      HashSource(kPageStyles), may_fetch ? "; connect-src 'self'" : "",
                      "; img-src data:; base-uri 'none'; form-action 'none'",
                      "; require-trusted-types-for 'script'");
}

std::string PageHtml(absl::string_view report_json) {
  std::string html = absl::StrCat(
      R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta http-equiv="Content-Security-Policy" content=")",
      PagePolicy(/*may_fetch=*/report_json.empty()), R"(">
<link rel="icon" href="data:,">
<title>Muster</title>
<style>)",
      kPageStyles, R"(</style>
<noscript>This page needs JavaScript.</noscript>
<div id="page"></div>
)");
  if (!report_json.empty()) {
    // Without a "<", nothing in the data can end its element.
    absl::StrAppend(&html, R"(<script id="report" type="application/json">)",
                    absl::StrReplaceAll(report_json, {{"<", R"(\u003c)"}}), "</script>\n");
  }
  return absl::StrCat(html, "<script>", kPageScript, "</script>\n</html>\n");
}

}  // namespace muster
