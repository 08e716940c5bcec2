// A contract that stores and logs what it is paid, and reverts with REASON if it is paid nothing.

import { AbiCoder, Wallet, concat, getCreateAddress } from "ethers";

import { call, network, until } from "./testnet.js";

export const REASON = "<img src=page/icon.svg><b>no</b>";

const CODE = concat([
  "0x60808060095f395ff3", // return the next 128 bytes as the code
  "0x5f3411600f57", // if the value is above zero, skip the next line
  "0x606480601c5f395ffd", // revert with the 100 bytes of the error
  "0x5b345f55345f523360205fa100", // store the value in slot 0, and log it under the caller
  "0x08c379a0",
  AbiCoder.defaultAbiCoder().encode(["string"], [REASON]),
]);

const wallet = new Wallet(network.accounts[3].private_key);

/**
 * Gives the id once the call is final, whether or not it succeeded.
 * @param {{ to?: string, value?: number, data?: string }} fields
 * @returns {Promise<string>}
 */
export async function send(fields) {
  const nonce = Number(await call("eth_getTransactionCount", wallet.address, "pending"));
  const terms = { nonce, chainId: network.eth_chain_id, gasLimit: 200_000, gasPrice: await call("eth_gasPrice") };
  const id = await call("eth_sendRawTransaction", await wallet.signTransaction({ type: 0, ...terms, ...fields }));
  await until("a receipt", 30, () => call("eth_getTransactionReceipt", id));
  return id;
}

export async function deploy() {
  const id = await send({ data: CODE });
  const { nonce } = await call("eth_getTransactionByHash", id);
  return { id, address: getCreateAddress({ from: wallet.address, nonce }) };
}
