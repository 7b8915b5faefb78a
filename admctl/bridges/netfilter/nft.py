"""libnftables, which runs the same commands as `nft` without starting a process for each."""

import ctypes

from admctl.core.errors import AdmctlError


class NftError(AdmctlError):
    pass


class Nft:
    """For one thread at a time."""

    def __init__(self) -> None:
        try:
            self._library = library = ctypes.CDLL("libnftables.so.1")
        except OSError:
            raise AdmctlError(
                "The netfilter bridge needs nftables: install that package."
            ) from None
        library.nft_ctx_new.restype = ctypes.c_void_p
        library.nft_ctx_get_output_buffer.restype = ctypes.c_char_p
        library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        self._context = ctypes.c_void_p(library.nft_ctx_new(0))
        library.nft_ctx_buffer_output(self._context)
        library.nft_ctx_buffer_error(self._context)

    def run(self, *commands: str) -> str:
        """All or none of them take effect. Gives what they print."""
        library, context = self._library, self._context
        failed = library.nft_run_cmd_from_buffer(context, "\n".join(commands).encode())
        output = library.nft_ctx_get_output_buffer(context).decode()
        errors = library.nft_ctx_get_error_buffer(context).decode()
        if failed:
            raise NftError(f"nftables said: {' '.join(errors.splitlines()[:2]):.300}")
        return output
