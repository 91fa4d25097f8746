# cmake -DFOLDER=python -DOUTPUT=FILE.cpp -P EmbedPython.cmake
# Writes the Python host into a source file, so that it travels inside the programs.

file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/rollq_host/*.py ${FOLDER}/serve.py)
set(items "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND items "{\"${name}\", R\"python(${text})python\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"lib/hosted/python_files.h\"\n"
     "namespace rollq {\n"
     "const PythonFile kPythonFiles[] = {\n${items}};\n"
     "std::span<const PythonFile> python_files() { return kPythonFiles; }\n"
     "}\n")
