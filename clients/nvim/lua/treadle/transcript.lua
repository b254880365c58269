-- The conversation's buffer. Text is added a frame at a time, at a cost that does not grow.

local api = vim.api

local FRAME_MS = 16
--- Neovim lays out a whole line to draw its end, so a longer one grows no further.
local MAX_LINE = 4000
local WELCOME = "Type below, or see :help treadle"

local M = {}

local marks = api.nvim_create_namespace("treadle.transcript")
local welcome = api.nvim_create_namespace("treadle.welcome")
local buf
--- Each block starts on a line of its own: { key, style, parts, drawn }.
local blocks = {}
local first_unfinished, due = 1, false

local function width(row)
  return api.nvim_buf_get_offset(buf, row + 1) - api.nvim_buf_get_offset(buf, row) - 1
end

local function append(text)
  local row = api.nvim_buf_line_count(buf) - 1
  if width(row) > MAX_LINE and text:find("^[^\n]") then
    text = "\n" .. text
  end
  local lines = vim.split(text:gsub("\r\n", "\n"), "\n", { plain = true })
  api.nvim_buf_set_text(buf, row, -1, row, -1, lines)
  return row + #lines - 1
end

local function draw(block, is_first)
  if not block.row then
    local ends_blank = api.nvim_buf_get_lines(buf, -2, -1, true)[1] == ""
    local gap = (ends_blank and "" or "\n") .. (block.spaced and "\n" or "")
    block.row, block.drawn = append(is_first and "" or gap), 0
  end
  local last = append(table.concat(block.parts, "", block.drawn + 1))
  block.drawn = #block.parts
  if block.style then
    local mark = { id = block.mark, end_row = last, end_col = width(last), hl_group = block.style }
    block.mark = api.nvim_buf_set_extmark(buf, marks, block.row, 0, mark)
  end
end

local function flush()
  due = false
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    return
  end
  -- A window follows the text unless the user is reading further up in it.
  local following = vim.tbl_filter(function(win)
    local at_end = api.nvim_win_get_cursor(win)[1] == api.nvim_buf_line_count(buf)
    return at_end
      or vim.fn.line("w$", win) == api.nvim_buf_line_count(buf)
        and win ~= api.nvim_get_current_win()
  end, vim.fn.win_findbuf(buf))
  api.nvim_buf_clear_namespace(buf, welcome, 0, 1)
  vim.bo[buf].modifiable = true
  for index = first_unfinished, #blocks do
    draw(blocks[index], index == 1)
  end
  vim.bo[buf].modifiable = false
  if #blocks == 0 then
    api.nvim_buf_set_extmark(buf, welcome, 0, 0, { virt_text = { { WELCOME, "TreadleDim" } } })
  end
  first_unfinished = math.max(#blocks, 1)
  for _, win in ipairs(following) do
    M.scroll(win)
  end
end

local function flush_soon()
  if not due then
    due = true
    vim.defer_fn(flush, FRAME_MS)
  end
end

local function redraw()
  for _, block in ipairs(blocks) do
    block.row, block.mark = nil, nil
  end
  first_unfinished = 1
  if buf and api.nvim_buf_is_loaded(buf) then
    vim.bo[buf].modifiable = true
    api.nvim_buf_clear_namespace(buf, marks, 0, -1)
    api.nvim_buf_set_lines(buf, 0, -1, true, {})
    flush()
  end
end

function M.scroll(win)
  api.nvim_win_set_cursor(win, { api.nvim_buf_line_count(buf), vim.v.maxcol - 1 })
end

function M.buffer()
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    buf = api.nvim_create_buf(false, true)
    pcall(api.nvim_buf_set_name, buf, "treadle://chat")
    vim.bo[buf].undolevels = -1
    vim.bo[buf].filetype = "treadle"
    redraw()
  end
  return buf
end

--- Add a block. `spaced` puts a blank line before it.
function M.add(text, style, spaced)
  blocks[#blocks + 1] = { style = style, parts = { text }, spaced = spaced }
  flush_soon()
end

--- Add to the stream that `key` names.
function M.stream(key, delta, style)
  local last = blocks[#blocks]
  if last and last.key == key then
    last.parts[#last.parts + 1] = delta
    flush_soon()
  else
    M.add(delta, style, true)
    blocks[#blocks].key = key
  end
end

--- All of the stream that `key` names is now `text`.
function M.replace(key, text, style)
  local place
  for index = #blocks, 1, -1 do
    if blocks[index].key == key then
      table.remove(blocks, index)
      place = index
    end
  end
  if text ~= "" then
    local block = { key = key, style = style, parts = { text }, spaced = true }
    table.insert(blocks, place or #blocks + 1, block)
  end
  redraw()
end

--- Whether the last block is part of a stream.
function M.streaming()
  return #blocks > 0 and blocks[#blocks].key ~= nil
end

function M.clear()
  blocks = {}
  redraw()
end

return M
