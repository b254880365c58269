-- Shares buffers and their diagnostics with the daemon, and takes its edits.

local changes = require("treadle.changes")

local api = vim.api

local MAX_BYTES = 32 * 1024 * 1024

local M = {}

--- The names of the files whose diagnostics the daemon holds.
local reported = {}

local function is_file(buf)
  return api.nvim_buf_is_loaded(buf)
    and vim.bo[buf].buftype == ""
    and not vim.bo[buf].binary
    and api.nvim_buf_get_name(buf):sub(1, 1) == "/"
end

--- Load what has changed on disk. A modified buffer is left alone.
function M.reload()
  for _, buf in ipairs(api.nvim_list_bufs()) do
    if is_file(buf) and not vim.bo[buf].modified then
      vim.cmd("silent! checktime " .. buf)
    end
  end
end

--- By name, since a server may report on a file that is not loaded, and a buffer may be gone.
local function forward(client, buf, name)
  if name:sub(1, 1) ~= "/" then
    return
  end
  local same = api.nvim_buf_is_valid(buf) and api.nvim_buf_get_name(buf) == name
  local found = vim.tbl_map(function(each)
    local start = { line = each.lnum, character = 0 }
    local range = { start = start, ["end"] = start }
    return { range = range, severity = each.severity, message = each.message }
  end, same and vim.diagnostic.get(buf) or {})
  reported[name] = #found > 0 or nil
  local params = { uri = vim.uri_from_fname(name), diagnostics = found }
  client:notify("textDocument/publishDiagnostics", params)
end

local function attach(client, buf)
  if is_file(buf) and api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) <= MAX_BYTES then
    vim.lsp.buf_attach_client(buf, client.id) -- for the code actions
    changes.track(client, buf)
  end
end

function M.share(client)
  client.server_capabilities.textDocumentSync = { change = 0, openClose = false }
  -- The daemon would take a buffer that is behind its file for one with unsaved changes.
  M.reload()
  for _, buf in ipairs(api.nvim_list_bufs()) do
    attach(client, buf)
    if #vim.diagnostic.get(buf) > 0 or #vim.lsp.get_clients({ bufnr = buf }) > 1 then
      forward(client, buf, api.nvim_buf_get_name(buf))
    end
  end
  local group = api.nvim_create_augroup("treadle.documents", {})
  local function on(events, work)
    api.nvim_create_autocmd(events, {
      group = group,
      callback = function(event)
        if not client:is_stopped() then
          work(event.buf)
        end
      end,
    })
  end
  local function soon(work, buf)
    local name = api.nvim_buf_get_name(buf)
    vim.schedule(function()
      work(client, buf, name)
    end)
  end
  on({ "BufReadPost", "BufNewFile", "BufWritePost", "BufFilePost" }, function(buf)
    soon(attach, buf)
  end)
  on("DiagnosticChanged", function(buf)
    soon(forward, buf)
  end)
  on({ "BufFilePre", "BufWipeout" }, function(buf)
    changes.close(buf)
    if vim.lsp.buf_is_attached(buf, client.id) then
      vim.lsp.buf_detach_client(buf, client.id)
    end
    if reported[api.nvim_buf_get_name(buf)] then
      soon(forward, buf)
    end
  end)
  on("BufWritePre", changes.flush)
  on("BufWritePost", changes.saved)
end

--- Neovim's own handler answers `applied` even when it drops an edit as out of date.
function M.apply(_, params, context)
  local change = params.edit.documentChanges[1]
  M.reload()
  local buf = changes.find(change.textDocument)
  if not buf then
    return { applied = false, failureReason = "the buffer has changed since" }
  end
  local function close_undo_step()
    vim.bo[buf].undolevels = vim.bo[buf].undolevels
  end
  local encoding = assert(vim.lsp.get_client_by_id(context.client_id)).offset_encoding
  close_undo_step()
  local applied, fault = pcall(vim.lsp.util.apply_text_edits, change.edits, buf, encoding)
  close_undo_step()
  return { applied = applied, failureReason = fault }
end

return M
