# cmake -DFOLDER=lib/dashboard/page -DOUTPUT=FILE.cpp -P EmbedPage.cmake
# Writes the dashboard's style and scripts into a source file, so that they travel inside rollq.

file(READ ${FOLDER}/page.css style)
file(GLOB scripts ${FOLDER}/*.js)
set(script "")
foreach(name ${scripts})
  file(READ ${name} text)
  string(APPEND script "${text}")
endforeach()
file(WRITE ${OUTPUT} "#include \"lib/dashboard/page_files.h\"\n"
     "namespace rollq {\n"
     "const char* page_style() { return R\"page(${style})page\"; }\n"
     "const char* page_script() { return R\"page(${script})page\"; }\n"
     "}\n")
