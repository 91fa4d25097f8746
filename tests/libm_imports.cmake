# Fails if one of LIBRARIES calls a function of libm whose last bits differ between systems.

set(inexact "a?(sin|cos|tan)h?|sincos|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|hypot|erfc?|[lt]gamma")
execute_process(COMMAND ${NM} --undefined-only --print-file-name ${LIBRARIES}
                OUTPUT_VARIABLE imports COMMAND_ERROR_IS_FATAL ANY)
if(NOT imports MATCHES " U memcpy\n")
  message(FATAL_ERROR "${NM} lists no imports in the form that this test reads")
endif()
string(REGEX MATCHALL "[^/\n]*[.]a:[^\n]* U (_ZGV[A-Za-z0-9]*_)?(${inexact})[fl]?(_r)?\n" found "${imports}")
if(found)
  string(JOIN "" found ${found})
  message(FATAL_ERROR "Call lib/core/portable_math.h in place of these:\n${found}")
endif()
