AC_INIT([quietus], [0.2.0])
AC_CONFIG_SRCDIR([libcommon/base/text.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
AC_PROG_AWK
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_PROG_MKDIR_P
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([YAJL], [yajl >= 2.1])
PKG_CHECK_MODULES([CONFINE], [libcap libseccomp >= 2.5])
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3])
PKG_CHECK_MODULES([MD], [libmd])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_CHECK_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])
AC_CHECK_PROGS([SCDOC], [scdoc])
AM_CONDITIONAL([HAVE_SCDOC], [test -n "$SCDOC"])

AC_ARG_ENABLE([static],
	[AS_HELP_STRING([--disable-static], [link the programs dynamically; each container then costs more memory])],
	[], [enable_static=auto])
PIE_LDFLAGS=-pie
COMMON_LIBS="$YAJL_LIBS $CONFINE_LIBS"
AS_IF([test "$enable_static" != no], [
	AC_MSG_CHECKING([whether static PIE programs can be linked])
	saved_CFLAGS=$CFLAGS saved_LIBS=$LIBS
	CFLAGS="$CFLAGS -fPIE -static-pie" LIBS="-lyajl_s $CONFINE_LIBS $PROTOBUF_C_LIBS $MD_LIBS"
	AC_LINK_IFELSE([AC_LANG_CALL([], [yajl_version])], [have_static=yes], [have_static=no])
	CFLAGS=$saved_CFLAGS LIBS=$saved_LIBS
	AC_MSG_RESULT([$have_static])
	AS_CASE([$have_static,$enable_static],
		[yes,*], [PIE_LDFLAGS=-static-pie COMMON_LIBS="-lyajl_s $CONFINE_LIBS"],
		[no,yes], [AC_MSG_ERROR([--enable-static needs static libc, yajl, libcap, libseccomp, libmd and protobuf-c])])
])
AC_SUBST([PIE_LDFLAGS])
AC_SUBST([COMMON_LIBS])

AC_ARG_ENABLE([werror],
	[AS_HELP_STRING([--enable-werror], [make warnings errors and run GCC's static analyser])])
AS_IF([test "$enable_werror" = yes], [STRICT_CFLAGS="-Werror -fanalyzer"])
AC_SUBST([STRICT_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
