/* The one function of Windows' bcryptprimitives.dll that Rust's standard library uses, for Wine 8. */

#include <windows.h>

/* This needs the types of the header above. */
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }
