"""The zip for Windows, and its checks under Wine: `./dev windows`."""
