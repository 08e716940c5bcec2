import { fileURLToPath } from "node:url";

import hardhatEthers from "@nomicfoundation/hardhat-ethers";
import { configVariable, defineConfig } from "hardhat/config";
import solc from "solc";

export default defineConfig({
  plugins: [hardhatEthers],
  solidity: { version: solc.version().split("+")[0], path: fileURLToPath(import.meta.resolve("solc/soljson.js")) },
  networks: { sherd: { type: "http", url: configVariable("SHERD_RPC"), accounts: [configVariable("PRIVATE_KEY")] } },
});
