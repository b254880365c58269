-- Shares buffers and their diagnostics with the daemon, and takes its edits.

local changes = require("treadle.changes")

local api = vim.api

local MAX_BYTES = 32 * 1024 * 1024

local M = {}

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

local function forward(client, buf)
  if not is_file(buf) then
    return
  end
  local found = vim.tbl_map(function(each)
    local start = { line = each.lnum, character = 0 }
    local range = { start = start, ["end"] = start }
    return { range = range, severity = each.severity, message = each.message }
  end, vim.diagnostic.get(buf))
  local params = { uri = vim.uri_from_bufnr(buf), diagnostics = found }
  client:notify("textDocument/publishDiagnostics", params)
end

local function attach(client, buf)
  local new = is_file(buf) and not vim.lsp.buf_is_attached(buf, client.id)
  if new and api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) <= MAX_BYTES then
    vim.lsp.buf_attach_client(buf, client.id)
    changes.track(client, buf)
  end
end

function M.share(client)
  client.server_capabilities.textDocumentSync.change = vim.lsp.protocol.TextDocumentSyncKind.None
  -- The daemon would take a buffer that is behind its file for one with unsaved changes.
  M.reload()
  for _, buf in ipairs(api.nvim_list_bufs()) do
    attach(client, buf)
    if #vim.diagnostic.get(buf) > 0 or #vim.lsp.get_clients({ bufnr = buf }) > 1 then
      forward(client, buf)
    end
  end
  local group = api.nvim_create_augroup("treadle.documents", {})
  local function on(events, work)
    api.nvim_create_autocmd(events, {
      group = group,
      callback = vim.schedule_wrap(function(event)
        if not client:is_stopped() then
          work(client, event.buf)
        end
      end),
    })
  end
  on({ "BufReadPost", "BufNewFile", "BufWritePost", "BufFilePost" }, attach)
  on("DiagnosticChanged", forward)
  api.nvim_create_autocmd("BufWritePre", { group = group, callback = changes.flush })
end

--- Neovim's own handler answers `applied` even when it drops an edit as out of date.
function M.apply(_, params, context)
  local change = params.edit.documentChanges[1]
  local buf = vim.uri_to_bufnr(change.textDocument.uri)
  local tick = vim.b[buf].changedtick
  M.reload()
  local version = vim.b[buf].changedtick == tick and vim.lsp.util.buf_versions[buf]
  if version ~= change.textDocument.version then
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
