#include "lib/dashboard/page.h"

#include <fmt/format.h>

#include "lib/core/hash.h"
#include "lib/dashboard/page_files.h"

namespace rollq {
namespace {

constexpr std::string_view kPageFrame = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none';
  script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data:; connect-src '{1}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rollq</title>
<link rel="icon" href="data:,">
<style nonce="{0}">{2}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="report">{3}</script>
<script type="module" nonce="{0}">{4}
start();
</script>
</html>
)";

/// Without a "<", no text in it can end its element.
std::string embeddable(const Json& data) {
  std::string safe;
  for (const char letter : json_text(data)) {
    letter == '<' ? safe.append("\\u003c") : safe.append(1, letter);
  }
  return safe;
}

std::string page_with(const Json& jobs) {
  return fmt::format(kPageFrame, random_hex(16), jobs.is_null() ? "self" : "none", page_style(),
                     embeddable(jobs), page_script());
}

}  // namespace

std::string dashboard_page() { return page_with(nullptr); }

std::string report_page(const Json& jobs) { return page_with(jobs); }

}  // namespace rollq
