-- :checkhealth treadle

local link = require("treadle.link")

local PATIENCE_MS = 20000

local M = {}

function M.check()
  vim.health.start("treadle")
  require("treadle")
  local done, ok, result
  link.task(function()
    ok, result = pcall(link.request, "daemon/doctor", { cwd = vim.fn.getcwd() })
    done = true
  end)
  vim.wait(PATIENCE_MS, function()
    return done
  end)
  if not ok then
    return vim.health.error(result or "The daemon does not answer. Try `treadle stop --force`.")
  end
  vim.health.ok("Connected through " .. vim.fn.exepath(link.cmd()[1]))
  for _, check in ipairs(result.checks) do
    vim.health[check.ok and "ok" or "error"](("%s: %s"):format(check.name, check.detail))
  end
end

return M
