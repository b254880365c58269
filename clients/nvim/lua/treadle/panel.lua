-- The panel's windows: the transcript above, the prompt below, and a tab for a diff.

local transcript = require("treadle.transcript")

local api = vim.api

local PROMPT_HEIGHT = 4

local M = {}

local prompt, diff_tab

for name, target in pairs({
  TreadlePrompt = "Title",
  TreadleTool = "Function",
  TreadleDim = "Comment",
  TreadlePlain = "Normal",
  TreadleWarning = "DiagnosticWarn",
  TreadleError = "DiagnosticError",
  TreadleAdded = "Added",
  TreadleRemoved = "Removed",
}) do
  api.nvim_set_hl(0, name, { link = target, default = true })
end

local function map(buf, modes, keys, command)
  vim.keymap.set(modes, keys, ("<Cmd>Treadle %s<CR>"):format(command), { buffer = buf })
end

local function map_answers(buf)
  for keys, command in pairs({ gy = "allow", ga = "always", gn = "deny", gd = "diff" }) do
    map(buf, "n", keys, command)
  end
end

local function window_of(buf)
  local win = buf and vim.fn.bufwinid(buf) or -1
  return win ~= -1 and win or nil
end

local function prompt_buffer()
  if not (prompt and api.nvim_buf_is_loaded(prompt)) then
    prompt = api.nvim_create_buf(false, true)
    pcall(api.nvim_buf_set_name, prompt, "treadle://prompt")
    vim.bo[prompt].filetype = "treadle_prompt"
    map(prompt, { "n", "i" }, "<CR>", "send")
  end
  return prompt
end

local function split(buf, where, bar)
  local win = api.nvim_open_win(buf, false, where)
  for option, value in pairs({
    number = false,
    relativenumber = false,
    signcolumn = "no",
    foldcolumn = "0",
    colorcolumn = "",
    cursorline = false,
    spell = false,
    list = false,
    wrap = true,
    linebreak = true,
    breakindent = true,
    smoothscroll = true,
    scrolloff = 0,
    winfixbuf = true,
    winfixwidth = true,
    winfixheight = where.height ~= nil,
    winhighlight = "WinBarNC:WinBar",
    fillchars = "eob: ",
    -- What %{} gives is not evaluated again, so nobody's text can act in it.
    winbar = (" %%{v:lua.require'treadle'.%s()}%%<"):format(bar),
  }) do
    vim.wo[win][0][option] = value
  end
  map_answers(buf)
  map(buf, "n", "q", "close")
  map(buf, "n", "<C-c>", "cancel")
  return win
end

function M.open(focus)
  local above = window_of(transcript.buffer())
  if not above then
    M.close()
    local width = (vim.g.treadle or {}).width or math.min(80, math.floor(vim.o.columns * 0.45))
    above = split(transcript.buffer(), { split = "right", win = -1, width = width }, "status")
    transcript.scroll(above)
  end
  local where = { split = "below", win = above, height = PROMPT_HEIGHT }
  local below = window_of(prompt) or split(prompt_buffer(), where, "keys")
  if focus then
    api.nvim_set_current_win(below)
    vim.cmd.startinsert({ bang = true })
  end
end

function M.close()
  for _, buf in ipairs({ transcript.buffer(), prompt }) do
    local win = window_of(buf)
    if win and not pcall(api.nvim_win_close, win, true) then -- it is the last window
      vim.wo[win][0].winfixbuf = false
      api.nvim_win_set_buf(win, api.nvim_create_buf(true, false))
    end
  end
end

--- Empty the prompt, and give what it held.
function M.take()
  local lines = api.nvim_buf_get_lines(prompt_buffer(), 0, -1, true)
  api.nvim_buf_set_lines(prompt, 0, -1, true, {})
  return vim.trim(table.concat(lines, "\n"))
end

--- Put back what could not be sent, before whatever has been typed since.
function M.restore(text)
  local lines = vim.split(vim.trim(text .. "\n" .. M.take()), "\n")
  api.nvim_buf_set_lines(prompt, 0, -1, true, lines)
end

--- Close the diff, unless it belongs to this question.
function M.close_diff(unless)
  if diff_tab and api.nvim_tabpage_is_valid(diff_tab) and vim.t[diff_tab].treadle ~= unless then
    pcall(vim.cmd.tabclose, api.nvim_tabpage_get_number(diff_tab))
  end
end

function M.show_diff(id, change, old_text)
  local function side(text, title)
    local buf = api.nvim_create_buf(false, true)
    api.nvim_buf_set_lines(buf, 0, -1, true, vim.split(text:gsub("\r?\n$", ""), "\r?\n"))
    vim.bo[buf].filetype = vim.filetype.match({ filename = change.path }) or ""
    vim.bo[buf].modifiable, vim.bo[buf].bufhidden = false, "wipe"
    vim.b[buf].treadle = title
    map_answers(buf)
    vim.keymap.set("n", "q", M.close_diff, { buffer = buf })
    return buf
  end
  M.close_diff()
  local name = vim.fn.fnamemodify(change.path, ":~:.")
  vim.cmd("tab sbuffer " .. side(old_text, name .. " now"))
  local proposed = side(change.newText, "Proposed · gy allow · ga always · gn deny · q back")
  api.nvim_open_win(proposed, true, { split = "right" })
  diff_tab, vim.t.treadle = api.nvim_get_current_tabpage(), id
  for _, win in ipairs(api.nvim_tabpage_list_wins(diff_tab)) do
    vim.wo[win][0].winbar = " %{b:treadle}"
    api.nvim_win_call(win, vim.cmd.diffthis)
  end
  vim.cmd("silent! normal! gg]c")
end

return M
