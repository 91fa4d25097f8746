// The folder lib/dashboard/page, as cmake/EmbedPage.cmake builds it in.
#pragma once

namespace rollq {

const char* page_style();
const char* page_script();

}  // namespace rollq
