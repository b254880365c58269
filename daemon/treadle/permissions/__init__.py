"""Pure rules that say whether a tool call goes ahead, asks or is denied."""
