# cmake -DFOLDER=python [-DPACKAGE=NAME] -DOUTPUT=FILE.cpp -P EmbedPython.cmake
# Writes the Python host, or that package, into a source file, to travel inside the programs.

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/rollq_host/*.py ${FOLDER}/rollq_modules/*.py
     ${FOLDER}/serve.py)
set(function python_files)
if(PACKAGE)
  file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/${PACKAGE}/*.py)
  set(function ${PACKAGE}_files)
endif()
set(items "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND items "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"lib/hosted/python_files.h\"\n"
     "namespace rollq {\n"
     "const PythonFile kPythonFiles[] = {\n${items}};\n"
     "std::span<const PythonFile> ${function}() { return kPythonFiles; }\n"
     "}\n")
